"""What to try, stop and keep, decided from the ledger alone. Nothing here needs Ray."""
