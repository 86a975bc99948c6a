from torch import nn


class Classifier(nn.Module):
    def __init__(self, features=8, width=32, num_classes=3):
        super().__init__()
        self.num_classes = num_classes
        self.body = nn.Sequential(nn.Linear(features, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1))
        self.head = nn.Linear(width, num_classes)

    def forward(self, inputs):
        return self.head(self.body(inputs))
