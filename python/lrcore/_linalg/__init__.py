"""QR, SVD, eigenproblems, conjugate gradients and whitening, over blocks of rows."""
