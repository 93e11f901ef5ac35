"""Wang & Yu (2025), doi:10.1371/journal.pone.0299018: indicators, screening, a logistic model."""
