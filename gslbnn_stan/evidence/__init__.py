"""What a graph's own signals say of each pair: z scores, and the mixture that weighs them."""
