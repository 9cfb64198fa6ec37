"""The latent structural SVM that learns the And-Or graph and the part HMM on fixed features."""
