"""The library that dice.c uses."""


@R.function(pure=False)
def main():
    return R.random_uniform(R.random_key(), (4,), "float64")
