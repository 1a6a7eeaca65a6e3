"""The demo: five streams of simulated card payments."""
