import hypothesis
import jax

# Every example compiles a new program, so they are few, and the same in every run.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=12, database=None)
hypothesis.settings.load_profile("seeded")

# The command line turns the compilation cache on; tests must not fill the user's.
jax.config.update("jax_enable_compilation_cache", False)
