import lightning
import torch
import torch.nn.functional as F

from data import plain_loader, validation_loader
from model import Classifier


class Classification(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = Classifier()
        self.losses = []

    def training_step(self, batch):
        inputs, labels = batch
        loss = F.cross_entropy(self.network(inputs), labels)
        self.losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self):
        self.log("loss", torch.stack(self.losses).mean(), sync_dist=True)
        self.losses.clear()

    def validation_step(self, batch):
        inputs, labels = batch
        guesses = self.network(inputs).argmax(dim=1)
        self.log("accuracy", (guesses == labels).float().mean(), sync_dist=True)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.02)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, step_size=2)]


def main(epochs=4, **options):
    trainer = lightning.Trainer(max_epochs=epochs, logger=False, enable_checkpointing=False, **options)
    trainer.fit(Classification(), plain_loader(), validation_loader())
    return trainer.callback_metrics["accuracy"].item()


if __name__ == "__main__":
    main()
