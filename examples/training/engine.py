import torch
import torch.nn.functional as F

ACCUMULATED_BATCHES = 2


def train_one_epoch(model, loader, optimizer, scheduler, scaler, device):
    model.train()
    total = 0.0
    for index, (inputs, labels) in enumerate(loader):
        inputs, labels = inputs.to(device), labels.to(device)
        with torch.autocast(device.type, enabled=scaler.is_enabled()):
            logits = model(inputs)
            loss = F.cross_entropy(logits, labels) + 1e-4 * logits.pow(2).mean()
        scaler.scale(loss / ACCUMULATED_BATCHES).backward()
        if (index + 1) % ACCUMULATED_BATCHES == 0:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            scheduler.step()
        total += loss.item()
    return total / len(loader)


@torch.no_grad()
def evaluate(model, loader, device):
    model.eval()
    correct = 0
    for inputs, labels in loader:
        guesses = model(inputs.to(device)).argmax(dim=1)
        correct += (guesses == labels.to(device)).sum().item()
    return correct / len(loader.dataset)
