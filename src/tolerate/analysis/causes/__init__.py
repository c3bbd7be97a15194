"""One module for each cause. A cause yields leads to what lies behind it, then its own diagnosis."""
