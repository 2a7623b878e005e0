/* Plays an A, with a softer E above it, to the model in pitch.py. */
#include "pitch.h"

#include <math.h>
#include <stdio.h>

int main(void) {
    float sound[PITCH_MAIN_SOUND_COUNT], hertz, level, turn = 6.2831853f / 8000;
    for (int i = 0; i < PITCH_MAIN_SOUND_COUNT; i++)
        sound[i] = 0.8f * cosf(440 * turn * (float)i) + 0.2f * cosf(660 * turn * (float)i);

    TenonTensor input = pitch_main_sound(sound);
    TenonTensor first = pitch_main_result_0(&hertz), second = pitch_main_result_1(&level);
    if (pitch_main(&input, &first, &second, NULL) != TENON_OK)
        return fprintf(stderr, "%s\n", pitch_error());
    printf("pitch %.0f Hz, level %.2f\n", hertz, level);
}
