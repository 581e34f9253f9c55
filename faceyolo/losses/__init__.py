"""From predictions and faces to named scalars: `build_targets`, the loss terms, and the criterion that sums them."""
