"""Train a recommender on ratings of which a few are corrupt, clipping each sample's gradient.

Clipping the batch's gradient only shortens a step whose direction the corrupt ratings have
already set. Clipping each sample's, through vmap(grad), bounds the say of any one rating.
The ratings are synthetic.
"""

import numpy as np

import common
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

USERS, ITEMS, WIDTH = 60, 40, 4
CORRUPT_SHARE = 0.05


class Recommender(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.users = nn.Embedding(USERS, WIDTH)
        self.items = nn.Embedding(ITEMS, WIDTH)
        for table in self.parameters():
            nn.init.normal_(table, std=scale)

    def forward(self, user, item):
        return (self.users(user) * self.items(item)).sum(-1)


def make_ratings():
    """Rate every pair with a hidden model. Return noisy training rows and clean test rows."""
    pairs = wt.randperm(USERS * ITEMS)
    users, items = pairs // ITEMS, pairs % ITEMS
    with wt.no_grad():
        clean = Recommender(scale=WIDTH**-0.25)(users, items)
    noise = wt.where(wt.rand(len(pairs)) < CORRUPT_SHARE, 20.0, 0.1) * wt.randn(len(pairs))
    cut = len(pairs) * 4 // 5
    return (users[:cut], items[:cut], (clean + noise)[:cut]), (
        users[cut:],
        items[cut:],
        clean[cut:],
    )


def per_sample_gradients(model, users, items, ratings):
    """Return each parameter's gradients, one for each sample along a new first dim."""

    def loss(parameters, user, item, rating):
        return F.mse_loss(wt.func.functional_call(model, parameters, (user, item)), rating)

    gradient = wt.vmap(wt.func.grad(loss), in_dims=(None, 0, 0, 0))
    return gradient(model.state_dict(), users, items, ratings)


def sample_norms(gradients):
    return sum((each * each).sum((1, 2)) for each in gradients.values()).sqrt()


def clip_each_sample(model, batch, limit):
    gradients = per_sample_gradients(model, *batch)
    factors = (limit / (sample_norms(gradients) + 1e-6)).clamp(max=1.0)
    store = wt.GradientStore()
    for name, parameter in model.named_parameters():
        store.accumulate(parameter, (gradients[name] * factors[:, None, None]).mean(0))
    return store


def clip_the_batch(model, batch, limit):
    users, items, ratings = batch
    store = wt.autograd.gradients(F.mse_loss(model(users, items), ratings))
    nn.utils.clip_grad_norm_(model.parameters(), limit, grads=store)
    return store


METHODS = {"batch clipping": clip_the_batch, "per-sample clipping": clip_each_sample}


def train(method, training, test, args):
    """Return the model, and its root mean square error on the test rows after each step."""
    wt.manual_seed(args.seed + 1)
    model = Recommender(scale=0.1)
    optimizer = wt.optim.Adam(model.parameters(), lr=0.05)
    schedule = wt.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    @wt.compile
    def step():
        rows = wt.randint(0, len(training[0]), (args.batch,))
        optimizer.step(grads=METHODS[method](model, [part[rows] for part in training], args.clip))
        schedule.step()
        with wt.no_grad():
            return F.mse_loss(model(*test[:2]), test[2]).sqrt()

    return model, [step().item() for _ in common.progress(range(args.steps), desc=method)]


def main(argv=None):
    parser = common.new_parser(__doc__, plot="per_sample_clipping.png")
    add = parser.add_argument
    add("--steps", type=common.at_least(1), default=300, help="default: 300")
    add("--batch", type=common.at_least(1), default=256, help="default: 256")
    add("--clip", type=common.at_least(0, float), default=1.0, help="largest norm (default: 1)")
    args = parser.parse_args(argv)

    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    training, test = make_ratings()
    figure, (curves, histogram) = common.new_figure(2)
    for method in METHODS:
        model, errors = train(method, training, test, args)
        print(f"{method}: test error {errors[-1]:.3f}")
        curves.plot(range(1, args.steps + 1), errors, label=method)
    curves.set(xlabel="step", ylabel="test error (RMS)", ylim=(0, None))
    curves.legend()

    norms = sample_norms(per_sample_gradients(model, *training)).numpy()
    histogram.hist(norms, np.logspace(-3, 3, 49), color="C1")
    histogram.axvline(args.clip, color="black", linestyle="--", label="clipping limit")
    histogram.set(xscale="log", xlabel="a rating's gradient norm after training", ylabel="ratings")
    histogram.legend()
    figure.suptitle(f"Matrix factorisation with {CORRUPT_SHARE:.0%} of the ratings corrupt")
    common.save_figure(figure, args.plot)


if __name__ == "__main__":
    common.run(main)
