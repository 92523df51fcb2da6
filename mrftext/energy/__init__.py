"""The declaration layer: fields, stencils, cliques, derived nodes and their algebra."""
