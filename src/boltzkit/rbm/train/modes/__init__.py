"""Corrects what the gradient cannot see: the weights of modes between which chains do not move."""
