# YOLOv3 with spatial pyramid pooling as layer 12.
nc: 80
depth_multiple: 1.0
width_multiple: 1.0
anchors: # width, height pairs in pixels
  - [10, 13, 16, 30, 33, 23] # stride 8
  - [30, 61, 62, 45, 59, 119] # stride 16
  - [116, 90, 156, 198, 373, 326] # stride 32

# Rows are [from, number, module, args]; comments give the layer's number.
backbone:
  - [-1, 1, Conv, [32, 3]] # 0
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Bottleneck, [64]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, Bottleneck, [128]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 8, Bottleneck, [256]] # 6, stride 8
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 8, Bottleneck, [512]] # 8, stride 16
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 4, Bottleneck, [1024]] # 10, stride 32

head:
  - [-1, 1, Bottleneck, [1024, false]]
  - [-1, 1, SPP, [512, [5, 9, 13]]]
  - [-1, 1, Conv, [1024, 3]]
  - [-1, 1, Conv, [512, 1]]
  - [-1, 1, Conv, [1024, 3]] # 15, large objects

  - [14, 1, Conv, [256, 1]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 8], 1, Concat, [1]]
  - [-1, 1, Bottleneck, [512, false]]
  - [-1, 1, Bottleneck, [512, false]]
  - [-1, 1, Conv, [256, 1]]
  - [-1, 1, Conv, [512, 3]] # 22, medium objects

  - [21, 1, Conv, [128, 1]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 1, Bottleneck, [256, false]]
  - [-1, 2, Bottleneck, [256, false]] # 27, small objects

  - [[27, 22, 15], 1, Detect, [nc, anchors]]
