from study.analysis.judgements import Judgements


def make_rows(chosen_counts, trial_count=50, setting="A", first_rater=0):
    """Return rows in which rater i chooses the adversarial image `chosen_counts[i]` times."""
    return [
        (f"r{rater}", setting, f"i{image}", int((image + 7 * rater) % trial_count < count))
        for rater, count in enumerate(chosen_counts, start=first_rater)
        for image in range(trial_count)
    ]


def make_table(rows):
    return Judgements.from_columns(*zip(*rows, strict=True))
