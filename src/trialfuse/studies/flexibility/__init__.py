"""The model on other people's designs, beside a boosted rival."""
