"""TL8: training on several processes, behind wrappers and with frameworks."""
