"""Twenty tiny models of timm and transformers, as targets for the probe. Each is built from a configuration.

Run it with a Python that has torchlint, timm and transformers. Arguments go to `torchlint probe`:

    python scripts/zoo.py --checks all
"""

import subprocess
import sys

import torch

TEXT = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = {**TEXT, "num_key_value_heads": 2}


def from_transformers(class_name, **settings):
    import transformers

    cls = getattr(transformers, class_name)
    return cls(cls.config_class(**settings))


def text_model(class_name, more_inputs=None, **settings):
    """The second sample is padded, so that the code for masks runs."""
    inputs = {"input_ids": torch.randint(3, 64, (2, 6)), "attention_mask": torch.tensor([[1] * 6, [1] * 4 + [0] * 2])}
    return from_transformers(class_name, **settings), {**inputs, **(more_inputs or {})}


def image_model(name, size=32, **settings):
    import timm

    return timm.create_model(name, num_classes=5, **settings), (torch.randn(2, 3, size, size),)


def bert():
    return text_model("BertModel", **TEXT)


def distilbert():
    return text_model(
        "DistilBertForSequenceClassification", vocab_size=64, dim=32, hidden_dim=48, n_layers=2, n_heads=4
    )


def deberta():
    return text_model(
        "DebertaV2Model", **TEXT, relative_attention=True, position_buckets=4, pos_att_type=["p2c", "c2p"]
    )


def gpt2():
    return text_model("GPT2LMHeadModel", **TEXT)


def llama():
    return text_model("LlamaForCausalLM", **DECODER)


def mixtral():
    return text_model("MixtralForCausalLM", **DECODER, num_local_experts=8)


def t5():
    targets = {"decoder_input_ids": torch.randint(3, 64, (2, 4))}
    return text_model("T5Model", targets, vocab_size=64, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)


def bart():
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 48}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    return text_model("BartModel", vocab_size=64, d_model=32, **halves)


def xlnet():
    return text_model("XLNetModel", vocab_size=64, d_model=32, d_inner=48, n_layer=2, n_head=4)


def wav2vec2():
    convolutions = {"conv_dim": (8, 8), "conv_stride": (4, 2), "conv_kernel": (8, 3), "num_conv_pos_embeddings": 8}
    return from_transformers("Wav2Vec2Model", **TEXT, **convolutions), (torch.randn(2, 400),)


def resnet():
    return image_model("test_resnet")


def efficientnet():
    return image_model("test_efficientnet")


def byobnet():
    return image_model("test_byobnet")


def nfnet():
    return image_model("test_nfnet")


def convnext():
    return image_model("test_convnext")


def vit():
    return image_model("test_vit", img_size=32)


def eva():
    return image_model("eva02_tiny_patch14_224", 28, img_size=28, embed_dim=32, depth=2, num_heads=2)


def swin():
    sizes = {"embed_dim": 16, "depths": (2, 2), "num_heads": (2, 2), "window_size": 4}
    return image_model("swin_tiny_patch4_window7_224", img_size=32, **sizes)


def levit():
    return image_model("levit_128s", 64, img_size=64, embed_dim=(16, 32, 48), num_heads=(1, 2, 3), depth=(1, 1, 1))


def xcit():
    return image_model("xcit_nano_12_p16_224", embed_dim=32, depth=2)


MODELS = [
    *(bert, distilbert, deberta, gpt2, llama, mixtral, t5, bart, xlnet, wav2vec2),
    *(resnet, efficientnet, byobnet, nfnet, convnext, vit, eva, swin, levit, xcit),
]

if __name__ == "__main__":
    targets = [f"{__file__}:{model.__name__}" for model in MODELS]
    sys.exit(subprocess.call([sys.executable, "-m", "torchlint", "probe", *targets, *sys.argv[1:]]))
