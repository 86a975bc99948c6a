import torch
from torch import qr
from torch._six import string_classes
from torch.cuda.amp import autocast
from torch.utils.data._utils.collate import default_collate


def factors(x):
    with autocast():
        q, r = qr(x)
    with autocast(enabled=False):
        return torch.cholesky(r), torch.symeig(q), isinstance(x, string_classes)


def batches(path):
    return default_collate(torch.load(path)), path is u'é', torch.qr  # torchlint: ignore[TL202]
