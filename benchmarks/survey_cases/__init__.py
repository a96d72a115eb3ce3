"""The cases of the `survey` suite: data, interfaces, models with their peers, and the contest."""
