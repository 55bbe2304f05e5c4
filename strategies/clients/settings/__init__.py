"""Each client's settings: where they are kept, what they mean, and how to write a change."""
