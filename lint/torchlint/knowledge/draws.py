"""What draws random numbers, and can be given a `torch.Generator` to draw them from."""

from torchlint.knowledge.tables import names

RECENT_GENERATORS = names("rand_like randint_like randn_like", "torch.") | names(
    """kaiming_normal_ kaiming_uniform_ normal_ orthogonal_ sparse_ trunc_normal_ uniform_ xavier_normal_
    xavier_uniform_""",
    "torch.nn.init.",
)
"""Older releases give these no `generator`."""
FUNCTIONS = (
    RECENT_GENERATORS
    | names("bernoulli multinomial normal poisson rand randint randn randperm", "torch.")
    | names("RandomSampler SubsetRandomSampler WeightedRandomSampler random_split", "torch.utils.data.")
)
METHODS = names("bernoulli bernoulli_ cauchy_ exponential_ geometric_ log_normal_ multinomial normal_ random_ uniform_")
POSITIONS = {"random_split": 2, "RandomSampler": 3, "SubsetRandomSampler": 1, "WeightedRandomSampler": 3}
"""Where `generator` stands, in those that take it by position too."""
LATENT_SAMPLE = ("latent_dist", "sample")
"""How the result of one of diffusers' autoencoders is drawn from."""
SEEDERS = names(
    """manual_seed set_rng_state cuda.manual_seed cuda.set_rng_state random.fork_rng random.manual_seed
    random.set_rng_state""",
    "torch.",
)
"""They set the state of the global generator."""
