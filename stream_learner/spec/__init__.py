"""The spec: its model, its default, its limits, the plan of a change, and the learners that it defines."""
