/* Shows a smudged 4 to the model in digits.py. */
#include "digits.h"

#include <stdio.h>

int main(void) {
    float picture[5][3] = {{1, 0, 1}, {1, 0.5f, 1}, {1, 1, 0.5f}, {0, 0, 1}, {0, 0, 1}}, chance;
    int64_t digit;

    TenonTensor input = digits_main_picture(picture);
    TenonTensor first = digits_main_result_0(&digit), second = digits_main_result_1(&chance);
    if (digits_main(&input, &first, &second, NULL) != TENON_OK)
        return fprintf(stderr, "%s\n", digits_error());
    printf("a %d, with chance %.3f\n", (int)digit, chance);
}
