"""The matcher, and the sequence check that rests on it. Each step has its modules, in the order of their use.

A print's template:   `extraction` (with `skin`, `descriptors` and `network`) makes a `template`.
A score for two:      `comparison`, whose compiled halves are `poses` and `tracking`.
A tenprint's check:   `tenprints` makes templates of its `prints`, and `check` judges them through `evidence`,
                      `assignment` and `contradictions` (with `messages`). The result is in `outcome`.
"""
