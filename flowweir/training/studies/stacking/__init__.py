"""The stacking paper: five learners under a meta-learner, on splits that do not leak."""
