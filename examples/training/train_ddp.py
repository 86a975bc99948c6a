import copy
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from checkpoints import resume, save_checkpoint
from data import sharded_loader, validation_loader
from engine import ACCUMULATED_BATCHES, evaluate, train_one_epoch
from model import Classifier
from processes import average, is_main_process, join_group

CHECKPOINT = "checkpoint.pt"


def main(epochs=4):
    device = join_group()
    loader, held_out = sharded_loader(), validation_loader()
    network = Classifier().to(device)
    model = DistributedDataParallel(network)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    steps = epochs * len(loader) // ACCUMULATED_BATCHES
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=steps)
    scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")

    first_epoch = 0
    if os.path.exists(CHECKPOINT):
        first_epoch = resume(CHECKPOINT, model.module, optimizer, scheduler, scaler)

    best_accuracy, best_weights = 0.0, None
    for epoch in range(first_epoch, epochs):
        loader.sampler.set_epoch(epoch)
        loss = train_one_epoch(model, loader, optimizer, scheduler, scaler, device)
        mean_loss = average(loss, device)
        accuracy = evaluate(model, held_out, device)
        if accuracy > best_accuracy:
            best_accuracy, best_weights = accuracy, copy.deepcopy(network.state_dict())
        if is_main_process():
            print(f"epoch {epoch}: loss {mean_loss:.3f}, accuracy {accuracy:.0%} on {network.num_classes} classes")
            save_checkpoint(CHECKPOINT, epoch, network, optimizer, scheduler, scaler)
        dist.barrier()

    if best_weights is not None:
        network.load_state_dict(best_weights)
    accuracy = evaluate(network, held_out, device)
    dist.destroy_process_group()
    return accuracy


if __name__ == "__main__":
    main()
