import torch
import torch.nn.functional as F
from accelerate import Accelerator

from data import plain_loader, validation_loader
from engine import evaluate
from model import Classifier


def main(epochs=4):
    accelerator = Accelerator(gradient_accumulation_steps=2)
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    model, optimizer, loader = accelerator.prepare(model, optimizer, plain_loader())
    num_classes = accelerator.unwrap_model(model).num_classes

    for epoch in range(epochs):
        model.train()
        for inputs, labels in loader:
            with accelerator.accumulate(model):
                loss = F.cross_entropy(model(inputs), labels)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        accuracy = evaluate(model, validation_loader(), accelerator.device)
        accelerator.print(f"epoch {epoch}: accuracy {accuracy:.0%} on {num_classes} classes")

    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        torch.save(accelerator.unwrap_model(model).state_dict(), "weights.pt")
    return accuracy


if __name__ == "__main__":
    main()
