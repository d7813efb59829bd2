"""Getting token sequences through a model: packing, the device mesh, compilation."""
