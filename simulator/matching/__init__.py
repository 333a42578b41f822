"""The middle step of settling: admitted orders meet the market, and give fills."""
