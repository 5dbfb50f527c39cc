#pragma once

#include "layers/comparison.hpp"

namespace stackrig {

/// The words for an enum's values, in their order, as results files and views have them.
template <typename Enum>
const Strings& words_for();

template <typename Enum>
const std::string& word_for(Enum value) {
    return words_for<Enum>().at(static_cast<std::size_t>(value));
}

template <>
const Strings& words_for<LayerId>();
template <>
const Strings& words_for<Role>();
template <>
const Strings& words_for<Posture::AppArmor::Mode>();
template <>
const Strings& words_for<Difference::Aspect>();
template <>
const Strings& words_for<Difference::Direction>();

} // namespace stackrig
