# YOLOv3-tiny: a plain backbone and two scales.
nc: 80
depth_multiple: 1.0
width_multiple: 1.0
anchors: # width, height pairs in pixels
  - [10, 14, 23, 27, 37, 58] # stride 16
  - [81, 82, 135, 169, 344, 319] # stride 32

# Rows are [from, number, module, args]; comments give the layer's number.
backbone:
  - [-1, 1, Conv, [16, 3]] # 0
  - [-1, 1, nn.MaxPool2d, [2, 2]]
  - [-1, 1, Conv, [32, 3]] # 2
  - [-1, 1, nn.MaxPool2d, [2, 2]]
  - [-1, 1, Conv, [64, 3]] # 4
  - [-1, 1, nn.MaxPool2d, [2, 2]]
  - [-1, 1, Conv, [128, 3]] # 6
  - [-1, 1, nn.MaxPool2d, [2, 2]]
  - [-1, 1, Conv, [256, 3]] # 8
  - [-1, 1, nn.MaxPool2d, [2, 2]]
  - [-1, 1, Conv, [512, 3]] # 10
  - [-1, 1, nn.ZeroPad2d, [[0, 1, 0, 1]]]
  - [-1, 1, nn.MaxPool2d, [2, 1]] # 12

head:
  - [-1, 1, Conv, [1024, 3]]
  - [-1, 1, Conv, [256, 1]]
  - [-1, 1, Conv, [512, 3]] # 15, large objects

  - [14, 1, Conv, [128, 1]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 8], 1, Concat, [1]]
  - [-1, 1, Conv, [256, 3]] # 19, smaller objects

  - [[19, 15], 1, Detect, [nc, anchors]]
