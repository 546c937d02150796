"""The transfer paper: conditioning, scaling, and thresholds carried from one data set to another."""
