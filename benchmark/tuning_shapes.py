"""The first layer of a transformer's MLP, gelu(x @ w.T + bias), as (tokens, features out, features in)."""

SHAPES = {
    "bert-base-512": (512, 3072, 768),
    "bert-base-16k": (16384, 3072, 768),
    "bert-large-4k": (4096, 4096, 1024),
    "vit-huge-8k": (32 * 257, 5120, 1280),
    "gpt2-xl-8k": (8192, 6400, 1600),
    "gpt3-xl-2k": (2048, 8192, 2048),
    "gpt-j-8k": (8192, 16384, 4096),
    "gpt-j-decode": (64, 16384, 4096),
}
