"""Every public class: thin objects over a record. `tfviz` exports all of it."""
