"""Models with no mistake bound, whose predictions serve as experts for the learners that have one."""
