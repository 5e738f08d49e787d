"""How well a policy does on labelled data: figures, slices and paired comparisons."""
