"""Weighted Majority in a River pipeline, on River's bundled phishing data."""

from river import compose, datasets, evaluate, metrics

from stream_learner import Grid, WeightedMajority

dataset = datasets.Phishing()
transformer = compose.Discard("ip_in_url")
grid = Grid.from_sample([transformer.transform_one(x) for x, _ in dataset.take(200)])
learner = WeightedMajority(grid.conjunctions(2))

print(evaluate.progressive_val_score(dataset, transformer | learner, metrics.Accuracy()))
print(f"{learner.mistakes} mistakes, with a bound of {learner.bound:.0f}")
print("Best rule:", learner.best_expert.name)
