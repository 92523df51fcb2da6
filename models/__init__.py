"""Ready-made models, one file each, written on the public interface."""
