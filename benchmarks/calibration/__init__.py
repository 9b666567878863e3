"""What calibration catches, what labels add, and what `train` adds over `calibrate`."""
