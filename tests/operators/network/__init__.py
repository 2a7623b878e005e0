"""The network, image, vision, sort, scan and scatter operators, against NumPy."""
