"""D²B: raise the confidence while bounding the change of each neuron of a reference model."""
