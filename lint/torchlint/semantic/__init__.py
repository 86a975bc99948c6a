"""What the code means. Rules ask and the model infers; an unknown answer means silence."""
