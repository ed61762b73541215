"""Downloads from UCDP and ACLED. Nothing else in marchland uses the network."""
