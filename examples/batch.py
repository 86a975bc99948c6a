"""A batch with attribute access: DataLoader workers die when they send it back."""


class Batch:
    def __init__(self, fields):
        self.fields = fields

    def __getattr__(self, name):
        return self.fields[name]
