import lightning
import torch
from torch import nn


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def training_step(self, batch):  # expect: TL808
        loss = nn.functional.mse_loss(self.layer(batch), batch)
        self.log("loss", loss)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


# --- witness ---
task = Regression()
before = task.layer.weight.detach().clone()
quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(task, torch.utils.data.DataLoader([torch.ones(4)]))
assert not torch.equal(task.layer.weight, before)
