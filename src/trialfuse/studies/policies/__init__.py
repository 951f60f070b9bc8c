"""Whether a registry helps to decide whom to treat, and whether the value of that holds."""
