# Pascal VOC: trains on trainval of 2007 and 2012, and validates on test of 2007.
# Looked for in ../datasets/VOC and ./datasets/VOC, or in $YOLOV3_DATASETS/VOC; downloaded if absent.
path: VOC
train:
  - VOCdevkit/VOC2007/ImageSets/Main/trainval.txt
  - VOCdevkit/VOC2012/ImageSets/Main/trainval.txt
val: VOCdevkit/VOC2007/ImageSets/Main/test.txt
test: VOCdevkit/VOC2007/ImageSets/Main/test.txt

download:
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VOCtrainval_06-Nov-2007.zip
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VOCtest_06-Nov-2007.zip
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VOCtrainval_11-May-2012.zip

names:
  0: aeroplane
  1: bicycle
  2: bird
  3: boat
  4: bottle
  5: bus
  6: car
  7: cat
  8: chair
  9: cow
  10: diningtable
  11: dog
  12: horse
  13: motorbike
  14: person
  15: pottedplant
  16: sheep
  17: sofa
  18: train
  19: tvmonitor
