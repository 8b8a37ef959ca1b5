/* identity.h: what the device says of itself, through the API and in its files alike. */
#ifndef WIRE_IDENTITY_H
#define WIRE_IDENTITY_H

#define DEVICE_NODE_NAME "uverbs-proverb"
#define DEVICE_NODE_PATH "/dev/infiniband/" DEVICE_NODE_NAME
#define DEVICE_CLASS_PATH "/sys/class/infiniband"

/* Inside the daemon's folder: the files that programs see under DEVICE_CLASS_PATH/NAME, and, with
 * NAME appended, what they see as DEVICE_CLASS_PATH itself: a folder with one link, to the former.
 */
#define SYSFS_FOLDER "proverb-sysfs"
#define DEVICE_FILES SYSFS_FOLDER "/device"
#define DEVICE_CLASS_FILES SYSFS_FOLDER "/class-"
#define DEVICE_CLASS_LINK "../device"

#define DEVICE_FIRMWARE "1.0.0"
#define DEVICE_VENDOR 0x027076 /* a locally administered OUI, so no real vendor's */
#define DEVICE_PKEY 0xffff
#define DEVICE_SM_LID 1
#define DEVICE_PHYSICAL_STATE 5 /* LinkUp */
/* active_width, active_speed, and what the two come to. */
#define DEVICE_WIDTH 2
#define DEVICE_SPEED 32
#define DEVICE_RATE_GBPS 100
#define DEVICE_LANES_TEXT "4X EDR"

#endif
