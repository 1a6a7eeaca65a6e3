"""The compact, lossless forms in which Redis holds records and profile states."""
