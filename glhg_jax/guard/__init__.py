"""What keeps generated text away from people in danger: patterns, a learnt detector, and the rules over them."""
