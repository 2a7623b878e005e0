/* Says what is in each JPEG or PNG file that it is given. */
#include "resnet.h"

#include <stb/stb_image.h>
#include <stdio.h>

enum { SIDE = 224, COLOURS = 3, BEST = RESNET_MAIN_CHANCES_COUNT };

static const char *const class_names[] = {
#include "classes.inc"
};

/* The mean of one colour over a square of the photo. */
static uint8_t mean(const uint8_t *corner, size_t width, size_t side) {
    size_t sum = 0;
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++)
            sum += corner[(y * width + x) * COLOURS];
    return (uint8_t)(sum / (side * side));
}

/* Scales the square in the middle of a photo to the model's size. */
static void fit(const uint8_t *photo, size_t width, size_t height, uint8_t pixels[SIDE][SIDE][COLOURS]) {
    size_t side = width < height ? width : height, step = side > SIDE ? side / SIDE : 1;
    for (size_t y = 0; y < SIDE; y++)
        for (size_t x = 0; x < SIDE; x++) {
            size_t top = (height - side) / 2 + y * side / SIDE, left = (width - side) / 2 + x * side / SIDE;
            for (size_t colour = 0; colour < COLOURS; colour++)
                pixels[y][x][colour] = mean(photo + (top * width + left) * COLOURS + colour, width, step);
        }
}

/* Returns why it failed, or NULL. */
static const char *classify(const char *path) {
    static uint8_t pixels[SIDE][SIDE][COLOURS];
    int width, height;
    uint8_t *photo = stbi_load(path, &width, &height, NULL, COLOURS);
    if (!photo)
        return stbi_failure_reason();
    fit(photo, (size_t)width, (size_t)height, pixels);
    stbi_image_free(photo);

    float chances[BEST];
    int64_t classes[BEST];
    TenonTensor input = resnet_main_pixels(pixels);
    TenonTensor first = resnet_main_chances(chances), second = resnet_main_classes(classes);
    if (resnet_main(&input, &first, &second, NULL) != TENON_OK)
        return resnet_error();

    puts(path);
    for (int i = 0; i < BEST; i++)
        printf("  %5.1f%%  %s\n", 100 * chances[i], class_names[classes[i]]);
    return NULL;
}

int main(int count, char **words) {
    if (count < 2) {
        fputs("usage: classify PHOTO...\n", stderr);
        return 2;
    }
    for (int i = 1; i < count; i++) {
        const char *failure = classify(words[i]);
        if (failure) {
            fprintf(stderr, "%s: %s\n", words[i], failure);
            return 1;
        }
    }
}
